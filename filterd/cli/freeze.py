"""`filterd freeze` and `unfreeze`: stop and resume learning, in every process that shares the store."""

import time

import typer

from filterd.cli.options import Author, login
from filterd.cli.runner import with_engine
from filterd.store.freeze import Freeze, write_freeze


def freeze(context: typer.Context, author: Author = None) -> None:
    with_engine(context, lambda engine: write_freeze(engine.store, Freeze(author or login(), time.time())))
    print("learning is frozen, until `filterd unfreeze`")


def unfreeze(context: typer.Context) -> None:
    with_engine(context, lambda engine: write_freeze(engine.store, None))
    print("learning is on")
