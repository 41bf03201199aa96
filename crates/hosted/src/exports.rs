//! The module's exports and imports. The exports have a prefix, since wasi-libc has a `free` of its own.
#![expect(unsafe_code, reason = "the host writes and reads this module's memory")]

use std::cell::RefCell;

use crate::{Module, VERSION};

/// Of a request: a frame, and room to spare.
const REQUEST_BYTES: usize = covey_directory::limits::FRAME_BYTES + (1 << 20);

thread_local! {
    static MODULE: RefCell<Module> = const { RefCell::new(Module::new(ask_table)) };
    /// The request until it is answered, and then the reply. So no address from the host is ever trusted.
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[link(wasm_import_module = "covey")]
unsafe extern "C" {
    /// Carries out a request on the table, and gives the length of the reply.
    fn table(request: *const u8, length: usize) -> usize;
    /// Copies that reply.
    fn table_reply(to: *mut u8);
}

fn ask_table(request: &[u8]) -> Vec<u8> {
    // SAFETY: the host only reads the request, and writes as many bytes as it has just announced.
    unsafe {
        let mut reply = vec![0; table(request.as_ptr(), request.len())];
        table_reply(reply.as_mut_ptr());
        reply
    }
}

#[unsafe(no_mangle)]
extern "C" fn covey_version() -> u32 {
    VERSION
}

/// Where to write a request of this length. Null if that is too long.
#[unsafe(no_mangle)]
extern "C" fn covey_alloc(length: usize) -> *mut u8 {
    covey_free();
    if length > REQUEST_BYTES {
        return std::ptr::null_mut();
    }
    BUFFER.set(vec![0; length]);
    BUFFER.with_borrow_mut(Vec::as_mut_ptr)
}

/// Answers the request, and gives the length of the reply.
#[unsafe(no_mangle)]
extern "C" fn covey_call() -> usize {
    BUFFER.set(MODULE.with_borrow_mut(|module| module.call(BUFFER.take().into())));
    BUFFER.with_borrow(Vec::len)
}

/// Where the reply is.
#[unsafe(no_mangle)]
extern "C" fn covey_result() -> *const u8 {
    BUFFER.with_borrow(Vec::as_ptr)
}

/// Lets go of it.
#[unsafe(no_mangle)]
extern "C" fn covey_free() {
    BUFFER.take();
}
