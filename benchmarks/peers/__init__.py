"""agenc's overhead beside other coding agents', on Linux."""
