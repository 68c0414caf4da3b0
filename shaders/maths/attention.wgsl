// A softmax that meets its scores four by four, and blends each value into a running mean.
// A mean cannot overflow where a sum that is divided at the end could.

// The state of a running softmax.
// `total` is the sum of e^(score - peak), so it is 0, or about 1 or more. NaN and +infinity spoil it.
struct Tally { peak: f32, total: f32, is_spoiled: bool }
struct Blend { tally: Tally, kept: f32, shares: vec4f }
fn empty_tally() -> Tally { return Tally(from_bits(0xff7fffffu), 0.0, false); }

fn add_dot(sum: f32, a: vec4f, b: vec4f) -> f32 {
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

fn fall_to(level: f32, peak: f32) -> f32 { return quick_exp(max(level - peak, -88.0), 0.0); }
// Whether `fall_to` gives exactly 0. A peak that is not finite proves nothing.
fn has_no_share(level: f32, peak: f32) -> bool { return is_finite(peak) & (opaque(level - peak) < -89.0); }

// Adds four scores to a running softmax, and gives the factors that update its mean of the values.
// Each score counts `weights` times. The old mean keeps what they leave, so errors do not add up.
fn admit(tally: Tally, scores: vec4f, weights: vec4f) -> Blend {
    let bits = bitcast<vec4u>(scores);
    let counts = (bits & vec4u(0x7fffffffu)) < vec4u(0x7f800000u);
    let levels = select(vec4f(tally.peak), scores, counts);
    let peak = opaque(max(max(max(levels.x, levels.y), max(levels.z, levels.w)), tally.peak));
    let falls = vec4f(fall_to(levels.x, peak), fall_to(levels.y, peak), fall_to(levels.z, peak), fall_to(levels.w, peak));
    let parts = select(vec4f(), weights * falls, counts);
    let old = tally.total * fall_to(tally.peak, peak);
    let fresh = (parts.x + parts.y) + (parts.z + parts.w);
    let inverse = rough_divide(1.0, max(old + fresh, 0.5));
    let is_spoiled = tally.is_spoiled | any(!counts & (bits != vec4u(0xff800000u)));
    let kept = select(1.0 - fresh * inverse, old * inverse, old < fresh);
    return Blend(Tally(peak, old + fresh, is_spoiled), kept, parts * inverse);
}

// A score and a weight that stand for all those admitted.
fn weight_of(tally: Tally) -> vec2f {
    return vec2f(select(tally.peak, not_a_number(), tally.is_spoiled), tally.total);
}

// Adds four partial softmaxes to a running one, each given by its `weight_of`.
fn admit_weights(tally: Tally, a: vec2f, b: vec2f, c: vec2f, d: vec2f) -> Blend {
    return admit(tally, vec4f(a.x, b.x, c.x, d.x), vec4f(a.y, b.y, c.y, d.y));
}

// The last factor of a row's mean: 1, or NaN or 0 for a softmax that is undefined.
// Where every score is -infinity, a softmax is NaN too.
fn final_row_scale(tally: Tally, zeroes_nan: bool) -> f32 {
    let otherwise = select(not_a_number(), from_bits(0u), zeroes_nan);
    return select(1.0, otherwise, tally.is_spoiled | (tally.total == 0.0));
}
