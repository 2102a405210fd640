//! Rules about how the job ended. Each puts one [`Ending`](crate::model::Ending) into words.

mod ending_findings;

super::rules! {
    crash,
    hang,
    killed,
    stopped,
}
