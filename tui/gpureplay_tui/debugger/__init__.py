"""What the debugger can do, without any screen. `Debugger`, in `api`, is its public face."""
