from drayman.cli import main

main()
