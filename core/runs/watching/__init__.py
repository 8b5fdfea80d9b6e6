"""Our side of a watched script. The observer, which runs inside it, is `tinysql_observer`."""
