from mrfsolve.cli.main import run

run()
