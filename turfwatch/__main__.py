from turfwatch.cli.main import main

main()
