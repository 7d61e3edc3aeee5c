"""What can go wrong with a search, in words fit for a user."""


class ClusterError(Exception):
    """The cluster cannot be reached, or cannot run what was asked of it."""


class SearchError(Exception):
    """A search ended with nothing to show."""
