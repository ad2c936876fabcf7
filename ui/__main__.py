from callfold.ui.main import main

main()
