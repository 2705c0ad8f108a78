from gesturezoo.cli import main

main()
