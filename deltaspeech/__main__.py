from deltaspeech.cli import main

main()
