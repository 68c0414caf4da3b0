from webnn_server.app.cli import main

main()
