"""The Desk over Redis Streams. Redis only carries messages: it may lose all that it holds at any time."""
