//! A program for the tracer's tests, which compile it. Each argument is something to do.

use std::ffi::{CString, c_char, c_void};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

unsafe extern "C" {
    fn fork() -> i32;
    fn setsid() -> i32;
    fn raise(signal: i32) -> i32;
    fn kill(process: i32, signal: i32) -> i32;
    fn signal(signal: i32, handler: extern "C" fn(i32)) -> usize;
    fn waitpid(process: i32, status: *mut i32, options: i32) -> i32;
    fn _exit(status: i32) -> !;
    fn dlopen(path: *const c_char, flags: i32) -> *mut c_void;
    fn dlclose(library: *mut c_void) -> i32;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<extern "C" fn()>;
}

static CALLS: AtomicUsize = AtomicUsize::new(0);

#[unsafe(no_mangle)]
pub extern "C" fn changed() {
    CALLS.fetch_add(1, SeqCst);
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    if std::env::var_os("CALL_ON_LOAD").is_some() {
        changed();
    }
}

extern "C" fn on_signal(signal: i32) {
    println!("signal {signal}");
}

fn recurse(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { 1 + recurse(depth + 1) }
}

fn again(action: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(action).env_clear();
    command
}

unsafe fn act(action: &str) {
    let mut status = 0;
    match action {
        "call" => changed(),
        "threads" => {
            let barrier = std::sync::Barrier::new(64);
            std::thread::scope(|scope| {
                for _ in 0..64 {
                    scope.spawn(|| (barrier.wait(), changed()));
                }
            });
            println!("{} calls", CALLS.load(SeqCst));
        }
        "orphan" => {
            let (mut reader, writer) = std::io::pipe().unwrap();
            if fork() == 0 {
                setsid();
                if fork() == 0 {
                    changed();
                }
                _exit(0);
            }
            drop(writer);
            std::io::copy(&mut reader, &mut std::io::sink()).unwrap();
        }
        "spawn" => assert!(again("call").status().unwrap().success()),
        "exec-from-thread" => std::thread::spawn(|| drop(again("call").exec())).join().unwrap(),
        "traps" => {
            signal(5, on_signal);
            signal(40, on_signal);
            raise(5);
            std::arch::asm!("int3");
            raise(40);
        }
        "stop" => {
            let child = fork();
            if child == 0 {
                raise(19);
                println!("continued");
                _exit(0);
            }
            waitpid(child, &mut status, 2);
            std::thread::sleep(std::time::Duration::from_millis(20));
            println!("stopped by {}", status >> 8);
            kill(child, 18);
            waitpid(child, &mut status, 0);
        }
        "overflow" => drop(recurse(0)),
        "load" | "load-again-and-call" => {
            let path = CString::new("./libsubject.so").unwrap();
            dlclose(dlopen(path.as_ptr(), 2));
            if action != "load" {
                dlsym(dlopen(path.as_ptr(), 2), c"changed".as_ptr()).unwrap()();
            }
        }
        _ => panic!("no such action"),
    }
}

pub fn main() {
    std::env::args().skip(1).for_each(|action| unsafe { act(&action) });
}
