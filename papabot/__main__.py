from papabot.cli import main

main()
