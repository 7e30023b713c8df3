"""The program's exit statuses, as exceptions."""


class SyncyteError(RuntimeError):
    """The program failed. The other errors derive from this one."""


class InputError(SyncyteError, ValueError):
    """An option or the data is at fault. The message names the cause and the cure."""


class StoppedError(SyncyteError):
    """The run stopped early and saved a checkpoint. The same call with `resume=True` goes on from it."""


class NotInstalledError(SyncyteError):
    """The program or its launcher cannot be found."""


class SyncyteWarning(UserWarning):
    """A warning of the program's."""
