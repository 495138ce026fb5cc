//! Loading and inference allocate nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

use rlopt::{Advisor, AlignedBytes, Isa, Model};
use rlopt_export::compile;

use crate::advisor::{CHOICE, policy};
use crate::networks::{Example, examples};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[test]
fn loading_and_running_allocate_nothing() {
    assert_eq!(allocations(|| drop(black_box(Box::new(1)))), 1, "the counter works");
    for Example { name, graph, arithmetic, rows } in examples() {
        let file = compile(&graph, arithmetic, &rows).unwrap();
        let mut scratch = AlignedBytes::zeroed(1 << 16);
        let count = allocations(|| {
            assert!(Model::load(&file[..100]).is_err());
            for isa in Isa::supported() {
                let model = Model::load(&file).unwrap().with_isa(isa).unwrap();
                black_box(model.decide(&[7i64; 5], &mut scratch)).ok();
                model.run(&mut scratch).unwrap();
                let scores = model.outputs().next().unwrap().view::<f32>(&scratch).unwrap();
                assert!(rlopt::argmax(scores).is_some());
                black_box(rlopt::sample(scores, &mut 1));
                assert!(model.metadata_value("precision").is_some());
            }
        });
        assert_eq!(count, 0, "{name}");
    }
}

#[test]
fn an_advisor_allocates_nothing() {
    let file = policy(CHOICE, &[[0.0, 0.0], [1.0, 0.0]]);
    let count = allocations(|| {
        let mut advisor = Advisor::new(Model::load(&file).unwrap()).unwrap();
        advisor.set("a", 1.0);
        advisor.set("b", 1.0);
        assert_eq!(advisor.choose(2, 0), 1);
        advisor.cost(1.0);
        advisor.close().unwrap();
    });
    assert_eq!(count, 0);
}
