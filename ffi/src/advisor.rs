//! A host's own heuristic, handed to a policy.

use core::ffi::{CStr, c_char, c_int};

use rlopt::{Advisor, Model, Sink};

use crate::c_str;
use crate::model::{model_of, rlopt_model};
use crate::status::*;

/// Makes one kind of decision for one thread of a host: by a model, or without one as the host's
/// heuristic does. Set each feature, and then ask for the decision. An advisor that is null, zeroed
/// or closed, or that failed to open, follows the heuristic. Its contents are private, and may be
/// moved.
#[repr(C)]
pub struct rlopt_advisor {
    opaque: [u64; 5376],
}

/// What an `rlopt_advisor` holds.
#[repr(C)]
struct Opened {
    /// [`OPENED`], which tells an advisor from a zeroed or closed one.
    tag: u64,
    /// The model that the advisor has opened itself, and so must close.
    own_model: rlopt_model,
    advisor: Advisor<'static, Descriptor>,
}

const OPENED: u64 = u64::from_le_bytes(*b"rlopt.ad");
const _: () = assert!(size_of::<Opened>() <= size_of::<rlopt_advisor>());
const _: () = assert!(align_of::<Opened>() <= align_of::<rlopt_advisor>());

/// A log's file.
struct Descriptor(c_int);

impl Descriptor {
    fn append_to(path: &CStr) -> Result<Self, rlopt_status> {
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND | libc::O_CLOEXEC;
        // SAFETY: the path is a C string.
        let file = unsafe { libc::open(path.as_ptr(), flags, 0o666) };
        if file < 0 { Err(RLOPT_ERROR_LOG) } else { Ok(Self(file)) }
    }
}

impl Sink for Descriptor {
    fn write(&mut self, mut bytes: &[u8]) -> bool {
        while !bytes.is_empty() {
            // SAFETY: the descriptor is open, and the bytes are readable.
            match unsafe { libc::write(self.0, bytes.as_ptr().cast(), bytes.len()) } {
                written @ 1.. => bytes = &bytes[written as usize..],
                _ => return false,
            }
        }
        true
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is open, and this is its only owner.
        unsafe { libc::close(self.0) };
    }
}

/// # Safety
///
/// `advisor` is null, or points to an advisor that is zeroed, open or closed, and that no other
/// thread uses.
unsafe fn opened<'a>(advisor: *mut rlopt_advisor) -> Option<&'a mut Opened> {
    // SAFETY: the tag comes first, and is set only with the rest of an `Opened`.
    unsafe {
        (!advisor.is_null() && advisor.cast::<u64>().read() == OPENED).then(|| &mut *advisor.cast())
    }
}

/// Opens an advisor, or else leaves it closed. `parts` may open a model in the place that it gets.
///
/// # Safety
///
/// `advisor` is null or writable.
unsafe fn open(
    advisor: *mut rlopt_advisor,
    parts: impl FnOnce(&mut rlopt_model) -> Result<Advisor<'static, Descriptor>, rlopt_status>,
) -> rlopt_status {
    if advisor.is_null() {
        return RLOPT_ERROR_ARGUMENT;
    }
    // SAFETY: the caller's promise. A zeroed model is one that is not loaded.
    unsafe {
        let mut own_model = core::mem::zeroed();
        match parts(&mut own_model) {
            Ok(opened) => {
                advisor.cast::<Opened>().write(Opened { tag: OPENED, own_model, advisor: opened });
                RLOPT_OK
            }
            Err(status) => {
                crate::rlopt_model_close(&mut own_model);
                advisor.cast::<u64>().write(0);
                status
            }
        }
    }
}

/// Opens an advisor on the values of a rollout's {model}, {log} and {seed}, each of which may be
/// null or empty. Without a model it follows the heuristic. With a model and a seed it samples, and
/// with a model alone it takes the best actions. The model is mapped as rlopt_model_open does, and
/// the log is appended to. Without a log, no later call does any I/O. Advisors exist only on POSIX
/// systems.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_advisor_open(
    advisor: *mut rlopt_advisor,
    model: *const c_char,
    log: *const c_char,
    seed: *const c_char,
) -> rlopt_status {
    // SAFETY: the caller's pointers are valid.
    unsafe {
        let [path, log, seed] =
            [model, log, seed].map(|text| c_str(text).ok().filter(|text| !text.is_empty()));
        open(advisor, |own_model| {
            let model: Option<Model> =
                match path.map(|path| crate::rlopt_model_open(own_model, path.as_ptr())) {
                    None => None,
                    Some(RLOPT_OK) => Some(*model_of(own_model)?),
                    Some(status) => return Err(status),
                };
            let seed = seed.map(CStr::to_str).transpose().map_err(|_| RLOPT_ERROR_SEED)?;
            let log = log.map(Descriptor::append_to).transpose()?;
            Advisor::from_parts(model, log, seed).map_err(status_of)
        })
    }
}

/// Opens an advisor that takes the best actions of a model that is loaded already, such as one of
/// `rlopt embed`. The model must stay loaded until the advisor is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_advisor_deploy(
    advisor: *mut rlopt_advisor,
    model: *const rlopt_model,
) -> rlopt_status {
    // SAFETY: the caller's pointers are valid.
    unsafe {
        open(advisor, |_| {
            Advisor::from_parts(Some(*model_of(model)?), None, None).map_err(status_of)
        })
    }
}

/// Sets a feature of the next decision, or of its latest candidate. Each decision starts with none
/// set. It is fastest to set them in the order of problem.toml.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_advisor_set(
    advisor: *mut rlopt_advisor,
    feature: *const c_char,
    value: f64,
) {
    // SAFETY: the caller's pointers are valid.
    if let (Some(opened), Ok(feature)) = unsafe { (opened(advisor), c_str(feature)) } {
        opened.advisor.set_bytes(feature.to_bytes(), value);
    }
}

/// Decides on one of `actions` actions, of which the heuristic would take `heuristic`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_advisor_choose(
    advisor: *mut rlopt_advisor,
    actions: usize,
    heuristic: usize,
) -> usize {
    // SAFETY: the caller's pointer is valid.
    unsafe { opened(advisor) }.map_or(heuristic, |it| it.advisor.choose(actions, heuristic))
}

/// Begins a candidate of the next decision. The features that were set before its first candidate
/// hold for all of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_advisor_candidate(advisor: *mut rlopt_advisor) {
    // SAFETY: the caller's pointer is valid.
    if let Some(opened) = unsafe { opened(advisor) } {
        opened.advisor.candidate();
    }
}

/// Decides on one of the candidates, which are counted from zero. Without any, it returns
/// `heuristic` and records nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_advisor_choose_candidate(
    advisor: *mut rlopt_advisor,
    heuristic: usize,
) -> usize {
    // SAFETY: the caller's pointer is valid.
    unsafe { opened(advisor) }.map_or(heuristic, |it| it.advisor.choose_candidate(heuristic))
}

/// Decides on a number. It is finite, but the host must round it and keep it in range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_advisor_choose_number(
    advisor: *mut rlopt_advisor,
    heuristic: f64,
) -> f64 {
    // SAFETY: the caller's pointer is valid.
    unsafe { opened(advisor) }.map_or(heuristic, |it| it.advisor.choose_number(heuristic))
}

/// Records what the latest decision has cost, if no feature of the next one is set yet. Several
/// calls add up. Lower is better.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_advisor_cost(advisor: *mut rlopt_advisor, cost: f64) {
    // SAFETY: the caller's pointer is valid.
    if let Some(opened) = unsafe { opened(advisor) } {
        opened.advisor.cost(cost);
    }
}

/// Records the cost of the whole run, as the last line of a rollout's log.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_advisor_total(advisor: *mut rlopt_advisor, cost: f64) {
    // SAFETY: the caller's pointer is valid.
    if let Some(opened) = unsafe { opened(advisor) } {
        opened.advisor.total(cost);
    }
}

/// Writes the rest of the log, and closes the advisor. It returns RLOPT_ERROR_LOG if the log is
/// incomplete. It returns RLOPT_ERROR_FEATURES if some decision was left to the heuristic, because a
/// feature that the model takes was not set or not finite, or because the model has other actions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_advisor_close(advisor: *mut rlopt_advisor) -> rlopt_status {
    // SAFETY: the caller's pointer is valid, and a closed advisor no longer uses its model.
    unsafe {
        let Some(opened) = opened(advisor) else { return RLOPT_OK };
        let result = opened.advisor.close();
        crate::rlopt_model_close(&mut opened.own_model);
        opened.tag = 0;
        result.map_or_else(status_of, |()| RLOPT_OK)
    }
}
