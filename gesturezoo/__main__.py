from gesturezoo.cli.main import main

main()
