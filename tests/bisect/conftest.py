from tests.bisect.toy import histories, home, toy

__all__ = ["histories", "home", "toy"]
