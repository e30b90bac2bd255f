package seccomp

import "strings"

// allowed are the system calls that need no look at their arguments. An architecture takes those that it has.
//
// Absent on purpose: mounting, namespaces, ptrace and its kin, modules, kexec, bpf, io_uring, userfaultfd, keyrings,
// perf, fanotify, file handles, setting the clock or the host name, swap, quotas, NUMA placement and port I/O.
var allowed = strings.Fields(`
	read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range
	dup dup2 dup3 pipe pipe2 fcntl flock sendfile splice tee copy_file_range
	open openat openat2 creat truncate ftruncate fallocate fadvise64 readahead cachestat
	fsync fdatasync sync_file_range syncfs
	stat fstat lstat newfstatat fstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
	getdents getdents64 getcwd chdir fchdir chroot umask
	mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat symlink symlinkat mknod mknodat
	chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes utimensat futimesat
	getxattr lgetxattr fgetxattr getxattrat setxattr lsetxattr fsetxattr setxattrat
	listxattr llistxattr flistxattr listxattrat removexattr lremovexattr fremovexattr removexattrat
	inotify_init inotify_init1 inotify_add_watch inotify_rm_watch

	select pselect6 poll ppoll epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
	eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime

	brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall mseal
	memfd_create membarrier pkey_alloc pkey_free pkey_mprotect map_shadow_stack get_mempolicy

	fork vfork execve execveat exit exit_group wait4 waitid pidfd_open pidfd_send_signal
	getpid getppid gettid getpgid getpgrp setpgid getsid setsid
	set_tid_address set_robust_list rseq arch_prctl prctl seccomp
	landlock_create_ruleset landlock_add_rule landlock_restrict_self
	futex futex_waitv futex_wait futex_wake futex_requeue
	getuid geteuid getgid getegid getresuid getresgid getgroups capget
	setuid setgid setreuid setregid setresuid setresgid setfsuid setfsgid setgroups capset
	getrlimit setrlimit getrusage times getpriority setpriority ioprio_get ioprio_set
	sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam sched_getattr sched_setattr
	sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min sched_rr_get_interval

	kill tkill tgkill rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
	rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack pause restart_syscall

	time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm getitimer setitimer
	timer_create timer_delete timer_settime timer_gettime timer_getoverrun
	uname sysinfo getcpu getrandom

	bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
	sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg

	shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
	mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr
`)
