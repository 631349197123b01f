"""What the debugger can do, without any screen."""
