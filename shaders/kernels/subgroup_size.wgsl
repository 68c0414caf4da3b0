@group(0) @binding(0) var<storage, read_write> result: u32;

@compute @workgroup_size(1)
fn main(@builtin(subgroup_size) size: u32) {
    result = size;
}
