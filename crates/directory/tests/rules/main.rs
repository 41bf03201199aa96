//! The directory's rules, as scripts of commands and what they must come to. See README.md.

mod audit;
mod names;
mod random;
mod rows;
mod runs;
mod script;
mod seam;
mod v1;
mod verbs;
mod wasm;
mod words;
mod world;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rules/scripts");

/// `rule_7_a_b` runs `07-a-b.txt`.
fn file_of(test: &str) -> String {
    let (number, title) = test.trim_start_matches("rule_").split_once('_').unwrap_or_default();
    format!("{number:0>2}-{}.txt", title.replace('_', "-"))
}

fn run(test: &str) -> words::Checked {
    let path = format!("{SCRIPTS}/{}", file_of(test));
    let text = std::fs::read_to_string(&path).map_err(|cause| format!("{path}: {cause}"))?;
    script::run(&seam::Native, &path, &text)
}

macro_rules! scripts {
    ($($test:ident,)*) => {
        const TESTS: &[&str] = &[$(stringify!($test)),*];
        $(#[test]
        fn $test() {
            run(stringify!($test)).unwrap_or_else(|why| panic!("{why}"));
        })*
    };
}

scripts! {
    rule_2_inputs_are_the_command_its_context_and_declared_rows,
    rule_3_an_absent_row_is_not_an_unread_row,
    rule_4_signature_then_revocation_then_rules,
    rule_5_an_upsert_grants_no_authority,
    rule_6_a_worker_has_a_policy_of_its_own,
    rule_6_a_worker_is_enrolled_under_its_certificate,
    rule_6_each_role_has_its_own_verbs,
    rule_7_a_retry_gets_the_saved_result,
    rule_8_a_closed_session_stays_unusable,
    rule_9_a_worker_has_sessions_of_its_own,
    rule_9_sessions_are_limited,
    rule_10_a_worker_cannot_fill_the_ceiling,
    rule_10_capacity_refuses_and_deletes_nothing,
    rule_11_an_incomplete_read_set_or_a_corrupt_row_halts,
    rule_11_no_command_can_outgrow_the_read_set,
    rule_11_no_worker_or_run_can_outgrow_the_read_set,
    rule_12_oversized_input_is_refused,
    rule_13_there_is_always_room_for_a_response,
    rule_16_time_never_goes_back,
    rule_24_an_identity_that_moves_out_is_frozen_for_good,
    rule_25_every_verb_of_a_cell,
    rule_25_every_verb_of_a_device,
    rule_25_every_verb_of_a_rotation,
    rule_26_v1_acquire_without_an_expectation_cannot_force,
    rule_27_a_conditional_take_needs_an_observation,
    rule_28_v1_fences_stop_where_json_numbers_do,
    rule_29_v1_keeps_its_own_rules_beside_v2,
    rule_30_pairing_needs_a_committed_request_and_the_first_decision_stays,
    rule_31_a_socket_alone_extends_no_lease,
    rule_32_the_effects_key_is_not_personal,
    rule_33_effects_are_idempotent_sessionless_and_counted,
    rule_34_only_a_relay_issues_a_receipt,
    rule_35_an_empty_hint_proves_nothing,
    rule_36_a_receipt_binds_actor_head_rid_and_hint,
    rule_37_create_and_publish_need_a_receipt,
    rule_38_v1_create_and_publish_need_no_receipt,
    rule_41_a_rid_is_never_derived_from_a_head,
    rule_42_hints_are_optional_partial_and_at_most_512,
    rule_43_a_request_is_admitted_to_one_identity,
    rule_44_a_failed_admission_leaves_nothing,
    rule_45_approval_checks_the_certificate,
    rule_46_authority_device_and_decision_are_written_together,
    rule_47_genesis_sets_the_root_key,
    rule_48_the_outbox_holds_what_is_undelivered,
    rule_49_completion_names_the_decision_by_its_hash,
    rule_50_a_repeat_has_the_same_grant_and_expiry_records_gone,
    rule_52_a_grant_delivered_after_revocation_restores_nothing,
    rule_53_every_verb_of_a_run,
    rule_54_only_the_named_current_scoped_available_worker_claims,
    rule_55_a_claim_and_its_acquire_are_one_transaction,
    rule_56_a_cell_has_at_most_one_active_run,
    rule_57_finish_names_a_published_head_and_never_writes_the_parent,
    rule_58_a_run_binds_the_real_parent_and_refuses_aliases,
    rule_59_payloads_are_small_and_a_full_identity_keeps_its_runs,
    rule_61_a_saved_claim_reopens_nothing,
    rule_62_a_revoked_pending_run_is_unclaimable_and_kept,
    rule_71_apply_rechecks_a_v1_request,
    rule_72_host_time_cannot_freshen_a_stale_request,
    rule_73_v1_uses_no_session_and_a_replay_changes_nothing,
    rule_77_no_command_passes_without_proof,
    rule_78_a_socket_renews_only_what_a_worker_has_claimed,
}

#[test]
fn every_script_has_a_test() {
    for entry in std::fs::read_dir(SCRIPTS).unwrap() {
        let file = entry.unwrap().file_name();
        assert!(TESTS.iter().any(|test| file == *file_of(test)), "{} has none", file.display());
    }
}

#[test]
fn a_script_that_is_wrong_fails_at_its_line() {
    for wrong in [
        "alice seen => revoked",
        "alice seen => ok version=9",
        "alice seen => ok verson=1",
        "alice seen skwe=1 => ok",
        "alice seen",
        "repeat 2 alice close => ok",
        "writes nothing",
        "writes identity",
        "row device:alice absent",
        "row device:alice added_by=alice",
        "row device:bob",
        "count device 2",
        "set identity bytes=1",
    ] {
        let why =
            script::run(&seam::Native, "file", &format!("anchor found alice => ok\n{wrong}")).unwrap_err();
        assert!(why.starts_with(&format!("file:2: {wrong}")), "{why}");
    }
}
