"""`tritonparse info`."""

import click

_EXAMPLES = """\b
Examples:
  tritonparse info ./logs
  tritonparse info ./logs --kernel matmul_kernel --args-list 'num_warps=4,a_ptr.shape[0]=1024'"""


@click.command(epilog=_EXAMPLES)
@click.argument("sources", metavar="SOURCE...", nargs=-1, type=click.Path(readable=False))
@click.option(
    "--kernel", metavar="NAME", help="List this kernel's launches, with the ids that reproduce takes."
)
@click.option(
    "--args-list",
    metavar="[FILTER]",
    is_flag=False,
    flag_value="",
    help="Only the launches that match each key=value. Without a value: show the arguments.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(sources: tuple[str, ...], kernel: str | None, args_list: str | None, as_json: bool) -> None:
    """List the kernels and launches in a raw or parsed trace."""
    from tritonparse.info.cli import info_command

    if not sources and args_list and "=" not in args_list:  # the bare flag stood before the source
        sources, args_list = (args_list,), ""
    if not sources:
        raise click.UsageError("Missing argument 'SOURCE...'.")
    info_command(sources, kernel, args_list=args_list == "" or args_list, as_json=as_json)
