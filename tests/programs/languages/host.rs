use std::ffi::{c_char, CString};

extern "C" {
    fn module_open(enclave: *const c_char) -> u64;
    fn module_get(key: i32) -> i32;
    fn module_put(key: i32, value: i32);
}

#[inline(never)]
fn fill(count: i32) {
    for key in 0..count { // fills
        unsafe { module_put(key, key * 37 % 101) };
    }
}

#[inline(never)]
fn sum(count: i32) -> i32 {
    (0..count).map(|key| unsafe { module_get(key) }).sum() // sums
}

fn main() {
    let enclave = CString::new(std::env::args().nth(1).unwrap()).unwrap();
    unsafe { module_open(enclave.as_ptr()) };
    fill(std::hint::black_box(400));
    let mut keys: Vec<i32> = (0..sum(std::hint::black_box(300)).min(64)).collect();
    keys.sort_by_key(|key| unsafe { module_get(*key) }); // sorts
    println!("{}", keys[0]);
}
