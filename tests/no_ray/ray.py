"""Stands in front of Ray for the processes that a test starts, unless it is marked `ray`."""

raise ImportError("This test's process imports Ray: mark the test with pytest.mark.ray.")
