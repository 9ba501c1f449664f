//! Audits an AWS Glue Data Catalog against the data in S3, and repairs it. docs/architecture.md has the map.

pub mod alerts;
pub mod audit;
pub mod catalog;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod doctor;
pub mod engines;
pub mod etl;
pub mod formats;
pub mod java;
pub mod lake;
pub mod lakehouse;
pub mod layout;
pub mod profile;
pub mod repair;
pub mod report;
pub mod rules;
pub mod service;
pub mod session;
mod sql;
pub mod state;
pub mod store;
pub mod table;
pub mod types;
