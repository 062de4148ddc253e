"""The exceptions that calls raise. The native part finds each by the name of the engine's kind of error."""


class Error(Exception):
    """A call has failed. Its text says on what, and what to do next."""


class Invalid(Error, ValueError):
    """A name, setting or argument is not allowed."""


class TooLarge(Error, ValueError):
    """A size, count or duration is past its limit."""


class NoQueue(Error, LookupError):
    """The queue was never declared, or has been dropped."""


class NoStream(Error, LookupError):
    """The stream was never declared, or has been dropped."""


class Trimmed(Error):
    """Retention has removed the events that were asked for."""


class StalePosition(Error):
    """A position is not this stream's, or does not advance its follower."""


class Full(Error):
    """The queue, the directory or the disk has no room. Nothing was stored; try again later."""


class StaleReceipt(Error):
    """A transaction held a lease that has been lost."""


class AlreadyClaimed(Error):
    """A transaction held a claim that has been made before, so that work is done."""


class Unsupported(Error):
    """This store lacks a feature that the call uses."""


class Locked(Error):
    """An engine that does not share has the directory open."""


class Damaged(Error):
    """Stored data is missing, or fails its checksum."""


class NewerFormat(Error):
    """A newer version of leaseq wrote the directory."""


class Io(Error):
    """The operating system failed a call."""


class Unavailable(Error):
    """No owner, server or database answers. Nothing has changed; try again later."""


class Closed(Error):
    """The engine, follower or transaction has ended."""


class Denied(Error):
    """The server's user lacks the right that the call needs."""


class OutcomeUnknown(Error):
    """The call was cut off, and may have taken effect. Repeating it could apply it twice."""
