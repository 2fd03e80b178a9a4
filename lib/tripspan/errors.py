"""Errors whose message is meant for the user, and is printed without a traceback."""


class TripspanError(ValueError):
    """Something that the user can put right; the message says what and how."""


class SettingsError(TripspanError):
    """An option, level or method that cannot work."""


class InputError(TripspanError):
    """Data that cannot be read, or cannot be read without guessing."""


class TooFewRowsError(TripspanError):
    """Not enough rows for what was asked; the message says how many it takes."""


class StorageError(TripspanError):
    """A folder that cannot be used, or a saved model that cannot be trusted."""
