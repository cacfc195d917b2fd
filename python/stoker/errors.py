"""What Stoker raises. Each message names the object, the place and the way out."""


class Error(Exception):
    """Base of every error that Stoker raises."""


class ConfigError(Error, ValueError):
    """The request cannot work as stated: an argument, a pattern, a column name, a budget."""


class DataError(Error):
    """A file is damaged, or holds something other than what was asked for."""


class StorageError(Error):
    """Storage refused or failed, or a file changed while in use."""


class StokerWarning(UserWarning):
    """Something that works, but may not be what was meant."""
