from lorenz.cli.main import main

main()
