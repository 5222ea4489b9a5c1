from dataledger.cli import main

main(prog_name="dataledger")
