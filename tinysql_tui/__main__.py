"""`python -m tinysql_tui`"""

from tinysql_tui.cli.main import main

main()
