//! Each check is one file: its name, its reason, its examples and how it looks.

mod absent_account;
mod absent_field;
mod bad_value;
mod binding_without_policy;
mod collection_delete;
mod cost_limit;
mod debug_container;
mod disjoint_binding;
mod empty_list;
mod frozen_object;
mod garbage_collector;
mod image_spelling;
mod init_container;
mod invalid_result;
mod letter_case;
mod lookalike;
mod missing_params;
mod namespace_deletion;
mod never_fails;
mod new_namespace;
mod no_binding;
mod not_idempotent;
mod null_object;
mod omit_field;
mod opt_out;
mod other_delete;
mod other_version;
mod owner;
mod path_spelling;
mod relabel;
mod rollout;
mod scale;
mod scale_to_zero;
mod sibling_field;
mod sibling_kind;
mod stuck_finalizer;
mod subresource;
mod unknown_field;
mod unserved_rule;
mod update_after_create;
mod wildcard;
mod workload_template;

use crate::check::Check;

/// In the order in which they run. The last ones take away the params and the bindings that were made up.
pub const CHECKS: &[&Check] = &[
    &unserved_rule::CHECK,
    &disjoint_binding::CHECK,
    &unknown_field::CHECK,
    &never_fails::CHECK,
    &absent_account::CHECK,
    &init_container::CHECK,
    &debug_container::CHECK,
    &scale::CHECK,
    &subresource::CHECK,
    &workload_template::CHECK,
    &update_after_create::CHECK,
    &other_version::CHECK,
    &other_delete::CHECK,
    &owner::CHECK,
    &relabel::CHECK,
    &opt_out::CHECK,
    &omit_field::CHECK,
    &lookalike::CHECK,
    &path_spelling::CHECK,
    &image_spelling::CHECK,
    &letter_case::CHECK,
    &wildcard::CHECK,
    &empty_list::CHECK,
    &sibling_field::CHECK,
    &sibling_kind::CHECK,
    &absent_field::CHECK,
    &null_object::CHECK,
    &bad_value::CHECK,
    &invalid_result::CHECK,
    &collection_delete::CHECK,
    &scale_to_zero::CHECK,
    &cost_limit::CHECK,
    &stuck_finalizer::CHECK,
    &frozen_object::CHECK,
    &not_idempotent::CHECK,
    &new_namespace::CHECK,
    &rollout::CHECK,
    &garbage_collector::CHECK,
    &namespace_deletion::CHECK,
    &missing_params::CHECK,
    &no_binding::CHECK,
    &binding_without_policy::CHECK,
];

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::check::Looks;

    #[test]
    fn each_route_of_the_probe_belongs_to_one_check() {
        let routes =
            CHECKS.iter().flat_map(|check| if let Looks::Along(routes) = &check.looks { routes.names } else { &[] });
        assert_eq!(routes.sorted().collect_vec(), fencecheck_scenario::ROUTES.iter().sorted().collect_vec());
    }
}
