-- How often each evaluation set was used, and when last.
SELECT eval_set, count(*) AS uses, list(DISTINCT user) AS users, max(time) AS last_use FROM access_log GROUP BY eval_set ORDER BY uses DESC;
