"""What a command line would run, read and write, worked out without running it.

`syntax` turns text into `steps`, `programs` says what further steps a command stands for, and
`findings` follows them all. Whatever is not positively understood becomes `Unknown`.
"""
