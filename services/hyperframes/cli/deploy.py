"""`hyperframes deploy`: what a deployment with Helm or Compose is made from."""

import typer

deploy = typer.Typer(help="Prepare a deployment with Helm or Compose.", no_args_is_help=True)
