"""What upstreams and clients do wrong."""
from enum import Enum, auto


class Fault(Enum):
    NONE = auto()
    UNTIL_CLOSE = auto()  # a good answer with no length
    TRICKLE = auto()
    ERROR = auto()  # a bare 503
    EARLY_ERROR = auto()  # the same, before the body is read
    LIMIT = auto()  # 429 with a hint
    REFUSE = auto()  # REFUSED_STREAM, or a bare 429
    GO_AWAY = auto()
    RESET = auto()
    CLOSE = auto()
    NONSENSE = auto()
    STALL = auto()
    CUT_BODY = auto()
    STALL_BODY = auto()
    LONG_HINT = auto()  # 429 with a hint far over max_delay
    OVER_QUOTA = auto()  # 429 from an upstream that counts
    SPENT = auto()  # a 503 from a later layer of a chain, which has done the retrying
    EMPTY_ACCOUNT = auto()  # a 429 that fail_over_on names
    ERROR_EVENT = auto()  # these three come before a stream's content
    CUT_OPENING = auto()
    ENDLESS_PINGS = auto()


# The upstream turns these away unprocessed.
REFUSALS = (Fault.LIMIT, Fault.REFUSE, Fault.LONG_HINT, Fault.OVER_QUOTA, Fault.EMPTY_ACCOUNT)


class Leave(Enum):
    NEVER = auto()
    IN_HEAD = auto()
    IN_UPLOAD = auto()
    WAITING = auto()
    IN_DOWNLOAD = auto()
