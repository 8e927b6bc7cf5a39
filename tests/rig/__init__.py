"""What the tests stand on: real servers, real worker processes, and a faulty network."""
