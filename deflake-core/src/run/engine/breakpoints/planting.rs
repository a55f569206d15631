//! The breakpoints in one process tree.
//!
//! Nothing here knows which process holds which breakpoint. A trap at an address where we ever planted one is ours,
//! and taking a breakpoint out twice does no harm. So a fork needs no bookkeeping, and threads that trap together are
//! each put back on their way.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use nix::sys::ptrace;

use super::image::{Image, Spot};
use super::tracee::{Mapping, PAGE, Tracee};
use crate::run::engine::findings::Findings;

const INT3: u8 = 0xcc;
/// A test that has run this many sites has enough to report, and keeps only the breakpoints that no test has hit.
const SITES_TO_REPORT: usize = 8;

/// Code from an image, at the addresses that it has in one or more processes.
struct Module {
    mapping: Mapping,
    image: Arc<Image>,
}

impl Module {
    fn spots(&self) -> impl Iterator<Item = (u64, &Spot)> {
        self.image.spots.iter().filter_map(|spot| Some((self.mapping.address_of(spot.offset)?, spot)))
    }

    fn breakpoint_at(&self, address: u64) -> Option<Breakpoint<'_>> {
        let offset = self.mapping.offset_of(address)?;
        if self.image.hook == Some(offset) {
            return Some(Breakpoint::LoaderHook);
        }
        let index = self.image.spots.binary_search_by_key(&offset, |spot| spot.offset).ok()?;
        Some(Breakpoint::Spot(&self.image.spots[index]))
    }
}

enum Breakpoint<'a> {
    Spot(&'a Spot),
    LoaderHook,
}

pub enum Trap {
    /// Changed code, now noted.
    Probe,
    /// The loader may have mapped libraries, and has not yet run them.
    Loader,
    /// The program's own business.
    Foreign,
}

#[derive(Default)]
pub struct Planting {
    modules: Vec<Module>,
    traps: u64,
}

impl Planting {
    /// Plants the breakpoints of `image` that lie in `mapping`, the loader's hook among them if `with_hook`.
    pub fn plant(
        &mut self,
        tracee: Tracee,
        mapping: &Mapping,
        image: &Arc<Image>,
        with_hook: bool,
        findings: &Findings,
    ) -> io::Result<()> {
        let module = Module { mapping: mapping.clone(), image: image.clone() };
        let hook = image.hook.filter(|_| with_hook).and_then(|offset| mapping.address_of(offset));
        let wanted = module.spots().filter(|(_, spot)| is_wanted(spot, findings)).map(|(address, _)| address);
        let bytes: Vec<_> = wanted.chain(hook).map(|address| (address, INT3)).collect();
        if bytes.is_empty() {
            return Ok(());
        } else if !mapping.private {
            return Err(io::Error::other("changed code is in a shared mapping"));
        }
        let is_same = |known: &Module| known.mapping.addresses == mapping.addresses && Arc::ptr_eq(&known.image, image);
        if !self.modules.iter().any(is_same) {
            self.modules.push(module);
        }
        patch(tracee, &bytes)
    }

    /// Deals with a SIGTRAP. Unless it is foreign, the thread then goes on as if there had been no breakpoint.
    pub fn on_trap(&mut self, tracee: Tracee, findings: &mut Findings) -> io::Result<Trap> {
        if ptrace::getsiginfo(tracee.0)?.si_code != libc::SI_KERNEL {
            return Ok(Trap::Foreign);
        }
        let mut registers = ptrace::getregs(tracee.0)?;
        let address = registers.rip - 1;
        self.traps += 1;
        let Some((module, breakpoint)) = self.find(tracee, address)? else { return Ok(Trap::Foreign) };
        let Breakpoint::Spot(spot) = breakpoint else {
            // The hook does nothing, so returning from it on the thread's behalf lets the breakpoint stay.
            registers.rip = ptrace::read(tracee.0, registers.rsp as ptrace::AddressType)?.cast_unsigned();
            registers.rsp += 8;
            ptrace::setregs(tracee.0, registers)?;
            return Ok(Trap::Loader);
        };

        let now = Instant::now();
        spot.sites.iter().for_each(|&site| findings.hit(site, now));
        if spot.original == INT3 {
            return Ok(Trap::Foreign);
        }
        // Going over the whole module at ever longer intervals keeps the work in step with the traps that it saves.
        let bytes: Vec<_> = if self.traps.is_power_of_two() {
            let spent = module.spots().filter(|(_, spot)| !is_wanted(spot, findings));
            spent.map(|(address, spot)| (address, spot.original)).collect()
        } else {
            vec![(address, spot.original)]
        };
        patch(tracee, &bytes)?;
        registers.rip = address;
        ptrace::setregs(tracee.0, registers)?;
        Ok(Trap::Probe)
    }

    fn find(&self, tracee: Tracee, address: u64) -> io::Result<Option<(&Module, Breakpoint<'_>)>> {
        let candidates = self.modules.iter().filter_map(|module| Some((module, module.breakpoint_at(address)?)));
        let mut candidates: Vec<_> = candidates.collect();
        // Without address randomisation, different programs have code at the same address.
        if candidates.len() > 1 {
            let mapping = tracee.code_mappings()?.into_iter().find(|mapping| mapping.addresses.contains(&address));
            candidates.retain(|(module, _)| {
                mapping.as_ref().is_some_and(|mapping| {
                    mapping.inode == module.mapping.inode
                        && mapping.offset_of(address) == module.mapping.offset_of(address)
                })
            });
        }
        Ok(candidates.pop())
    }
}

fn is_wanted(spot: &Spot, findings: &Findings) -> bool {
    let has_enough = findings.sites.len() >= SITES_TO_REPORT;
    spot.sites.iter().any(|site| !(findings.sites.contains(site) || has_enough && findings.ledger.is_hit(*site)))
}

/// Writes single bytes, given in order of address, a page at a time. Other threads may run meanwhile: no other byte
/// changes its value.
fn patch(tracee: Tracee, bytes: &[(u64, u8)]) -> io::Result<()> {
    let memory = tracee.memory()?;
    let mut buffer = [0; PAGE as usize];
    for page in bytes.chunk_by(|a, b| a.0 / PAGE == b.0 / PAGE && a.0 < b.0) {
        let start = page[0].0;
        let span = &mut buffer[..=(page[page.len() - 1].0 - start) as usize];
        if span.len() > page.len() {
            memory.read_exact_at(span, start)?;
        }
        page.iter().for_each(|&(address, byte)| span[(address - start) as usize] = byte);
        memory.write_all_at(span, start)?;
    }
    Ok(())
}
