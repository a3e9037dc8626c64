"""`filterd freeze` and `unfreeze`: stop and resume learning, in every process that shares the store."""

import typer

from filterd.admin import lessons
from filterd.cli.options import Author, login
from filterd.cli.runner import with_engine


def freeze(context: typer.Context, author: Author = None) -> None:
    with_engine(context, lambda engine: lessons.freeze(engine, author or login()))
    print("learning is frozen, until `filterd unfreeze`")


def unfreeze(context: typer.Context) -> None:
    with_engine(context, lambda engine: lessons.freeze(engine, None))
    print("learning is on")
