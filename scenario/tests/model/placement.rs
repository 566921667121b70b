//! Node lists against the size of the machine.

use hopsim_scenario::{Platform, Result, ScenarioBuilder};

fn ranks_on(list: &str) -> Result<u32> {
    let machine = "machine: {topology: {star: {nodes: 4}}, link: {bandwidth: 1GB/s}}";
    let text = format!("{machine}\nplacement: {{node_list: '{list}'}}");
    Ok(Platform::new(&ScenarioBuilder::parse(&text, "list.yaml".as_ref())?.scenario()?, None)?.ranks())
}

#[test]
fn a_long_list_is_refused_at_its_first_name_too_many() {
    for (list, name) in
        [("r[1-1000]n[1-40]", "`r1n5` would be node 4"), ("n[1-40000]", "`n5` would be node 4")]
    {
        let message = ranks_on(list).unwrap_err().to_string();
        assert!(message.contains(name), "{message}");
    }
}

#[test]
fn repeated_names_count_once() {
    assert_eq!(ranks_on("a,a,a,a,a,a,b,c,d").unwrap(), 9);
}
