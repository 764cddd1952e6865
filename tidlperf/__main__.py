from tidlperf.cli import main

main()
