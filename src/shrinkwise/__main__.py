from shrinkwise.cli import program

program()
