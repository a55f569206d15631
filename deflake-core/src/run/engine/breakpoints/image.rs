//! Executables and shared libraries, as places to put breakpoints.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use object::read::elf::ElfFile64;
use object::{Architecture, LittleEndian, Object, ObjectSegment, ObjectSymbol};

use crate::change::source::SiteId;
use crate::probes::{Plan, Planner, Probe};
use crate::run::engine::findings::Findings;

/// The empty function that the dynamic loader calls, for debuggers, before and after it maps libraries.
const LOADER_HOOK: &str = "_dl_debug_state";
const SYSTEM_LIBRARIES: &[&str] =
    &["libc.so.", "libm.so.", "libgcc_s.so.", "libpthread.so.", "libdl.so.", "librt.so.", "libutil.so.", "ld-linux-"];

/// An instruction that stands for changed code.
pub struct Spot {
    /// In the file.
    pub offset: u64,
    /// The byte that a breakpoint replaces.
    pub original: u8,
    pub sites: Vec<SiteId>,
}

pub struct Image {
    plan: Arc<Plan>,
    /// Sorted by offset.
    pub spots: Vec<Spot>,
    /// The offset of the loader's hook, if this is a dynamic loader.
    pub hook: Option<u64>,
    /// The offset of its entry point, if nothing but the system's loader and libraries runs before that.
    pub entry: Option<u64>,
    /// It links or can open libraries other than the system's.
    pub loads_libraries: bool,
    /// It has a dynamic loader, which the kernel maps with it.
    pub is_dynamic: bool,
}

impl Image {
    fn without_spots(plan: Plan) -> Self {
        Self {
            plan: Arc::new(plan),
            spots: Vec::new(),
            hook: None,
            entry: None,
            loads_libraries: true,
            is_dynamic: false,
        }
    }

    fn blind(path: &Path, why: impl std::fmt::Display) -> Self {
        Self::without_spots(Plan::Blind(format!("cannot watch {}: {why}", path.display())))
    }

    fn read(path: &Path, planner: &dyn Planner) -> Result<Self, Box<dyn std::error::Error>> {
        // SAFETY: the file is about to run or is running, so nothing rewrites it during this function.
        let bytes = unsafe { memmap2::Mmap::map(&File::open(path)?) }?;
        if !bytes.starts_with(&object::elf::ELFMAG) {
            return Ok(Self::without_spots(Plan::Probes(Vec::new())));
        }
        let elf = ElfFile64::<LittleEndian>::parse(&*bytes)?;
        if elf.architecture() != Architecture::X86_64 {
            return Err("it is built for another processor".into());
        }
        let segments: Vec<_> = elf.segments().map(|segment| (segment.address(), segment.file_range())).collect();
        let offset_of = |address: u64| {
            let within =
                |&(start, (offset, size))| address.checked_sub(start).filter(|&at| at < size).map(|at| offset + at);
            segments.iter().find_map(within)
        };
        let spot = |probes: &[Probe]| {
            let offset = offset_of(probes[0].address)?;
            let sites = probes.iter().map(|probe| probe.site).collect();
            Some(Spot { offset, original: *bytes.get(offset as usize)?, sites })
        };

        let plan = planner.plan(path);
        let probes = if let Plan::Probes(probes) = &*plan { probes.as_slice() } else { &[] };
        let spots: Option<Vec<_>> = probes.chunk_by(|a, b| a.address == b.address).map(spot).collect();
        let mut spots = spots.ok_or("its debug info places changed code outside the file")?;
        spots.sort_by_key(|spot| spot.offset);

        let is_dynamic = elf.section_by_name(".interp").is_some();
        let (mut hook, mut loads_libraries) = (None, false);
        for symbol in elf.dynamic_symbols() {
            match symbol.name() {
                Ok(LOADER_HOOK) if symbol.is_definition() => hook = offset_of(symbol.address()),
                Ok("dlopen" | "dlmopen") => loads_libraries = true,
                Ok("ptrace") if symbol.is_undefined() => return Err("it uses ptrace itself".into()),
                Ok("__asan_init" | "__lsan_init") => return Err("its leak checker uses ptrace".into()),
                _ => {}
            }
        }
        for library in elf.import_libraries()? {
            let name = library?.name();
            loads_libraries |= !SYSTEM_LIBRARIES.iter().any(|system| name.starts_with(system.as_bytes()));
        }
        loads_libraries |= hook.is_some();
        let starts_cleanly = is_dynamic && !loads_libraries && elf.section_by_name(".preinit_array").is_none();
        let entry = offset_of(elf.entry()).filter(|_| starts_cleanly);
        Ok(Self { plan, spots, hook, entry, loads_libraries, is_dynamic })
    }

    /// Notes what follows from running this file at all.
    pub fn judge(&self, findings: &mut Findings) {
        match &*self.plan {
            Plan::Probes(_) => {}
            Plan::Touched(reach) => findings.entered(reach),
            Plan::Blind(why) => findings.lose_sight(why.clone()),
        }
    }
}

fn is_root() -> bool {
    // SAFETY: the call takes no argument and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

/// Tells files apart even where a path or an inode is used again: device, inode, size and time of modification.
type Identity = (u64, u64, u64, i64, i64);

/// Reads each file once, however many threads ask.
pub struct Images {
    planner: Box<dyn Planner>,
    known: Mutex<HashMap<Identity, Arc<OnceLock<Arc<Image>>>>>,
}

impl Images {
    pub fn new(planner: Box<dyn Planner>) -> Self {
        Self { planner, known: Mutex::default() }
    }

    pub fn load(&self, path: &Path) -> Arc<Image> {
        let identity = match path.metadata() {
            Ok(file) if file.mode() & libc::S_ISUID != 0 && !is_root() => {
                return Arc::new(Image::blind(path, "a traced program cannot change its user"));
            }
            Ok(file) => (file.dev(), file.ino(), file.size(), file.mtime(), file.mtime_nsec()),
            Err(error) => return Arc::new(Image::blind(path, error)),
        };
        let slot = self.known.lock().expect("no holder of the lock panics").entry(identity).or_default().clone();
        let read = || Image::read(path, &*self.planner).unwrap_or_else(|error| Image::blind(path, error));
        slot.get_or_init(|| Arc::new(read())).clone()
    }
}
