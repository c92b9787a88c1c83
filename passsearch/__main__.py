from passsearch.cli.main import main

main()
