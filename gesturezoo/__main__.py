from gesturezoo.cli.main import command

command()
