//! Makes one huge allocation a crash. libFuzzer's `-malloc_limit_mb` does so only under a sanitizer.

use std::alloc::{GlobalAlloc, Layout, System};

const MOST: usize = 256 << 20;

struct Bounded;

#[global_allocator]
static ALLOCATOR: Bounded = Bounded;

/// Rust aborts on a null pointer.
fn within_bound(size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    if size > MOST { std::ptr::null_mut() } else { allocate() }
}

// SAFETY: each call goes to `System` as it came, or fails, as any allocation may.
unsafe impl GlobalAlloc for Bounded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        within_bound(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        within_bound(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, held: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        within_bound(size, || unsafe { System.realloc(held, layout, size) })
    }

    unsafe fn dealloc(&self, held: *mut u8, layout: Layout) {
        unsafe { System.dealloc(held, layout) }
    }
}
