"""The keeper: a small process that runs commands as its children, and so knows everything they leave behind.

It serves one command at a time over a socket, in lines of JSON. It stays with a service for as long as that lives,
filtering and bounding its log, and stops any other command when agenc goes away, however that happens.

    to the keeper                                   from the keeper
    run {argv, cwd, env, tty, timeout, ...} + log   starting, then started {pid, keeper} or failed {error}
        + stdin and stderr, if the command has its own
    write {text}
    read                                            report {output}
    stop {why}                                      report {output, ended, exit_code, stopped, kept}, also sent on exit
                                                    gone {output, exit_code}, when a service's last process has ended

It imports only the standard library and modules that do the same, so it starts in a few milliseconds.
"""
