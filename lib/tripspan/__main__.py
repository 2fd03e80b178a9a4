from tripspan.cli import main

main()
