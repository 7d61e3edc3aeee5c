from adaptlam.cli import main

main()
