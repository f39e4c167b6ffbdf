//! Compiles the table of system calls to a binary search over ranges, which loads far faster than a list.

pub(crate) mod machine;
mod mediated;
mod table;

use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::OnceLock;

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter,
};

use crate::Isolation;
use crate::error::checked;
use machine::AUDIT_ARCH;
pub(crate) use mediated::{CAN_RESTART, FOLDER_LIMIT, never_waits};
pub(crate) use table::LITTERING;

const NUMBER_OFFSET: u32 = 0;
const ARCH_OFFSET: u32 = 4;
const UNOBSERVED: u32 = (libc::O_DIRECTORY | libc::O_PATH) as u32;
const CREATING: u32 = (libc::O_CREAT | libc::O_TMPFILE & !libc::O_DIRECTORY) as u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rule {
    Allow,
    /// Allowed, after the supervisor has had a look.
    Observe,
    Fail(i32),
    /// `EPERM` if the argument has any of the bits.
    Unless {
        argument: u32,
        bits: u32,
        otherwise: &'static Rule,
    },
    /// Observed unless it opens a folder, and `EPERM` for creating a file with any of the bits. The mode is the argument after `flags`.
    Open {
        flags: u32,
        mode_bits: u32,
    },
    /// Succeeds without effect if the first argument is this.
    Ignores(u32),
    /// `EAFNOSUPPORT` unless the first argument is one of these.
    Families(&'static [i32]),
    /// `EPERM` for a Unix datagram socket, and otherwise the rule.
    NoUnixDatagrams(&'static Rule),
    /// `EPERM` if the argument is a process number from 1 to `last`.
    Spares {
        argument: u32,
        last: u32,
    },
    /// `EPERM` unless the first argument is `kind`, and then `Spares` for the second.
    SparesOfKind {
        kind: u32,
        last: u32,
    },
    /// One rule if the argument's bits in `mask` are one of the values, and otherwise the other.
    When {
        argument: u32,
        mask: u32,
        values: &'static [u32],
        then: &'static Rule,
        otherwise: &'static Rule,
    },
}

/// The kinds of cell whose filters differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Filter {
    OneCall,
    /// Many calls, each a process.
    ManyCalls,
    /// Many calls, each a fork of process 2.
    Forks,
    /// Many calls in one process.
    Stays,
}

impl Filter {
    /// As the bytes of a BPF program.
    pub fn program(self, isolation: Isolation) -> &'static [u8] {
        static PROGRAMS: [[OnceLock<Vec<u8>>; 4]; 2] = [const { [const { OnceLock::new() }; 4] }; 2];
        let encode = |step: &sock_filter| {
            let (code, k) = (step.code.to_ne_bytes(), step.k.to_ne_bytes());
            [code[0], code[1], step.jt, step.jf, k[0], k[1], k[2], k[3]]
        };
        PROGRAMS[isolation as usize][self as usize].get_or_init(|| {
            let mut rules = table::rules(self, rustix::process::geteuid().is_root(), crate::landlock::guards_sockets());
            if isolation == Isolation::Landlock {
                mediated::tighten(&mut rules);
            }
            compile(&rules).iter().flat_map(encode).collect()
        })
    }
}

/// Passes over the calls that this architecture does not have.
fn assign(rules: &mut [Rule], numbers: &[libc::c_long], rule: Rule) {
    numbers.iter().filter_map(|number| usize::try_from(*number).ok()).for_each(|number| rules[number] = rule);
}

/// `rules` is indexed by call number. Its last rule holds for every higher number, x32's included.
fn compile(rules: &[Rule]) -> Vec<sock_filter> {
    let mut ranges: Vec<(u32, Rule)> = (0..).zip(rules.iter().copied()).collect();
    ranges.dedup_by_key(|(_, rule)| *rule);
    let mut program = vec![load_word(ARCH_OFFSET), jump(BPF_JEQ, AUDIT_ARCH, 1, 0)];
    decide(Rule::Fail(libc::ENOSYS), &mut program);
    program.push(load_word(NUMBER_OFFSET));
    search(&ranges, &mut program);
    program
}

fn search(ranges: &[(u32, Rule)], program: &mut Vec<sock_filter>) {
    if let [(_, rule)] = ranges {
        return decide(*rule, program);
    }
    let (lower, upper) = ranges.split_at(ranges.len() / 2);
    let fork = program.len();
    program.push(jump(BPF_JGE, upper[0].0, 0, 0));
    search(lower, program);
    let distance = program.len() - fork - 1;
    match u8::try_from(distance) {
        Ok(near) => program[fork].jt = near,
        Err(_) => {
            program[fork].jf = 1;
            program.insert(fork + 1, jump(BPF_JA, distance as u32, 0, 0));
        }
    }
    search(upper, program);
}

fn decide(rule: Rule, program: &mut Vec<sock_filter>) {
    let answer = |k| sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k };
    let load_argument = |index: u32| load_word(16 + 8 * index);
    match rule {
        Rule::Allow => program.push(answer(libc::SECCOMP_RET_ALLOW)),
        Rule::Observe => program.push(answer(libc::SECCOMP_RET_USER_NOTIF)),
        Rule::Fail(errno) => program.push(answer(libc::SECCOMP_RET_ERRNO | errno as u32)),
        Rule::Unless { argument, bits, otherwise } => {
            program.extend([load_argument(argument), jump(BPF_JSET, bits, 0, 1)]);
            decide(Rule::Fail(libc::EPERM), program);
            decide(*otherwise, program);
        }
        Rule::Open { flags, mode_bits } => {
            // Without these flags the mode is whatever was left in the register.
            program.extend([load_argument(flags), jump(BPF_JSET, CREATING, 3, 0), jump(BPF_JSET, UNOBSERVED, 0, 1)]);
            decide(Rule::Allow, program);
            decide(Rule::Observe, program);
            decide(Rule::Unless { argument: flags + 1, bits: mode_bits, otherwise: &Rule::Observe }, program);
        }
        Rule::NoUnixDatagrams(otherwise) => {
            // Of the types that Unix sockets have, SOCK_DGRAM and its alias SOCK_RAW are those with this bit.
            let is_datagram = jump(BPF_JSET, libc::SOCK_DGRAM as u32, 0, 1);
            program.extend([
                load_argument(0),
                jump(BPF_JEQ, libc::AF_UNIX as u32, 0, 3),
                load_argument(1),
                is_datagram,
            ]);
            decide(Rule::Fail(libc::EPERM), program);
            decide(*otherwise, program);
        }
        Rule::Spares { argument, last } => {
            program.extend([load_argument(argument), jump(BPF_JEQ, 0, 2, 0), jump(BPF_JGE, last + 1, 1, 0)]);
            decide(Rule::Fail(libc::EPERM), program);
            decide(Rule::Allow, program);
        }
        Rule::SparesOfKind { kind, last } => {
            program.extend([load_argument(0), jump(BPF_JEQ, kind, 1, 0)]);
            decide(Rule::Fail(libc::EPERM), program);
            decide(Rule::Spares { argument: 1, last }, program);
        }
        Rule::When { argument, mask, values, then, otherwise } => {
            program.push(load_argument(argument));
            program.extend((mask != u32::MAX).then_some(sock_filter {
                code: (BPF_ALU | BPF_AND) as u16,
                jt: 0,
                jf: 0,
                k: mask,
            }));
            let mut other = Vec::new();
            decide(*otherwise, &mut other);
            let skip = |later: usize| u8::try_from(later + other.len()).expect("a rule fits in one jump");
            program.extend((0..values.len()).rev().zip(values).map(|(later, &k)| jump(BPF_JEQ, k, skip(later), 0)));
            program.extend(other);
            decide(*then, program);
        }
        Rule::Ignores(request) => {
            program.extend([load_argument(0), jump(BPF_JEQ, request, 0, 1)]);
            decide(Rule::Fail(0), program);
            decide(Rule::Allow, program);
        }
        Rule::Families(families) => {
            program.push(load_argument(0));
            program.extend(
                (1..=families.len() as u8).rev().zip(families).map(|(skip, &k)| jump(BPF_JEQ, k as u32, skip, 0)),
            );
            decide(Rule::Fail(libc::EAFNOSUPPORT), program);
            decide(Rule::Allow, program);
        }
    }
}

fn load_word(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn jump(test: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | test) as u16, jt, jf, k }
}

/// Confines this process, and returns the listener for observed calls. Allocates nothing.
pub(crate) fn load(filter: &[u8]) -> rustix::io::Result<OwnedFd> {
    let length = (filter.len() / size_of::<sock_filter>()) as u16;
    let program = libc::sock_fprog { len: length, filter: filter.as_ptr().cast_mut().cast() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel only reads `length` instructions, and returns a new descriptor.
    unsafe {
        let listener = checked(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))?;
        Ok(OwnedFd::from_raw_fd(listener as i32))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn interpret(program: &[sock_filter], arch: u32, number: u32, arguments: [u32; 6]) -> u32 {
        let (mut at, mut register) = (0, 0);
        loop {
            let step = program[at];
            let branch = |taken: bool| usize::from(if taken { step.jt } else { step.jf });
            at += 1;
            match u32::from(step.code) {
                BPF_RET => return step.k,
                code if code == BPF_JMP | BPF_JA => at += step.k as usize,
                code if code == BPF_ALU | BPF_AND => register &= step.k,
                code if code == BPF_JMP | BPF_JEQ => at += branch(register == step.k),
                code if code == BPF_JMP | BPF_JGE => at += branch(register >= step.k),
                code if code == BPF_JMP | BPF_JSET => at += branch(register & step.k != 0),
                _ if step.k == NUMBER_OFFSET => register = number,
                _ if step.k == ARCH_OFFSET => register = arch,
                _ => register = arguments[(step.k as usize - 16) / 8],
            }
        }
    }

    fn expected(rule: Rule, arguments: [u32; 6]) -> u32 {
        match rule {
            Rule::Allow => libc::SECCOMP_RET_ALLOW,
            Rule::Observe => libc::SECCOMP_RET_USER_NOTIF,
            Rule::Fail(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
            Rule::Unless { argument, bits, otherwise } => expected(
                if arguments[argument as usize] & bits == 0 { *otherwise } else { Rule::Fail(libc::EPERM) },
                arguments,
            ),
            Rule::Open { flags, mode_bits } => {
                let rule = match arguments[flags as usize] {
                    how if how & CREATING != 0 => {
                        Rule::Unless { argument: flags + 1, bits: mode_bits, otherwise: &Rule::Observe }
                    }
                    how if how & UNOBSERVED != 0 => Rule::Allow,
                    _ => Rule::Observe,
                };
                expected(rule, arguments)
            }
            Rule::Spares { argument, last } if (1..=last).contains(&arguments[argument as usize]) => {
                expected(Rule::Fail(libc::EPERM), arguments)
            }
            Rule::Spares { .. } => libc::SECCOMP_RET_ALLOW,
            Rule::SparesOfKind { kind, last } if arguments[0] == kind => {
                expected(Rule::Spares { argument: 1, last }, arguments)
            }
            Rule::SparesOfKind { .. } => expected(Rule::Fail(libc::EPERM), arguments),
            Rule::When { argument, mask, values, then, otherwise } => expected(
                *if values.contains(&(arguments[argument as usize] & mask)) { then } else { otherwise },
                arguments,
            ),
            Rule::Ignores(request) => {
                expected(if arguments[0] == request { Rule::Fail(0) } else { Rule::Allow }, arguments)
            }
            Rule::NoUnixDatagrams(otherwise) => {
                let is_datagram = arguments[0] == libc::AF_UNIX as u32 && arguments[1] & libc::SOCK_DGRAM as u32 != 0;
                expected(if is_datagram { Rule::Fail(libc::EPERM) } else { *otherwise }, arguments)
            }
            Rule::Families(families) if families.contains(&(arguments[0] as i32)) => libc::SECCOMP_RET_ALLOW,
            Rule::Families(_) => expected(Rule::Fail(libc::EAFNOSUPPORT), arguments),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_program_agrees_with_the_table(
            filter in prop::sample::select(&[Filter::OneCall, Filter::ManyCalls, Filter::Forks, Filter::Stays]),
            as_root: bool,
            guards_sockets: bool,
            is_mediated: bool,
            arguments in prop::array::uniform6(prop_oneof![0..4u32, 0..48u32, any::<u32>()]),
        ) {
            let mut rules = table::rules(filter, as_root, guards_sockets);
            if is_mediated {
                mediated::tighten(&mut rules);
            }
            let program = compile(&rules);
            let unknown = expected(Rule::Fail(libc::ENOSYS), arguments);
            for (number, rule) in (0..).zip(&rules) {
                prop_assert_eq!(interpret(&program, AUDIT_ARCH, number, arguments), expected(*rule, arguments));
                prop_assert_eq!(interpret(&program, AUDIT_ARCH, number | 0x4000_0000, arguments), unknown, "x32");
                prop_assert_eq!(interpret(&program, 0x4000_0003, number, arguments), unknown, "i386");
            }
        }
    }
}
